"""`hangtag classify` and `classify-fit`."""

import logging
from typing import TYPE_CHECKING

import click

from hangtag.cli.options import feed_options
from hangtag.cli.output import log_skipped, print_lines, print_table, skipped_text

if TYPE_CHECKING:
    from hangtag.producer.feeds.reader import Reading

log = logging.getLogger(__name__)

CLASSIFIERS = ("naive-bayes", "decision-tree", "random-forest", "bayesian-forest")
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=0.2,
    show_default=True,
    help="A learned model gives two labels when their probabilities are closer than this.",
)


@click.command()
@click.argument("inputs", metavar="FEED...", nargs=-1, required=True)
@click.option("--model", help="One from classify-fit.  [default: the built-in lexicon]")
@threshold_option
@feed_options
def classify(
    inputs: tuple[str, ...], model: str | None, threshold: float, reading: Reading
) -> None:
    """Print each product's zone, superclass and subclass, from its text alone."""
    from hangtag import categories
    from hangtag.producer.feeds.inputs import check_exists

    check_exists(inputs)
    answers = categories.classify(inputs, reading, model, threshold)
    print_lines(answers, at_once="-" in inputs, nothing="the input holds no products")
    log_skipped(reading.skipped)


@click.command("classify-fit")
@click.argument("inputs", metavar="LABELLED...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="MODEL", help="A file or s3:// address.")
@click.option("--classifier", type=click.Choice(CLASSIFIERS), help="[default: the best]")
@threshold_option
@feed_options
def classify_fit(
    inputs: tuple[str, ...], out: str, classifier: str | None, threshold: float, reading: Reading
) -> None:
    """Learn categories from your own labelled titles, and compare the classifiers.

    LABELLED has a title, and a subclass, superclass or label.
    """
    import msgspec

    from hangtag import categories
    from hangtag.shared.storage.blobs import check_writable
    from hangtag.text.fit import fit_classifier

    check_writable(out)
    reading.needs = categories.NEEDS
    texts, labels = categories.read_labelled(inputs, reading)
    model, scores = fit_classifier(texts, labels, classifier, threshold)
    model.save(out)
    print_table(
        ["Classifier"],
        ["Zone accuracy", "Accuracy", "With two labels", "Macro F1"],
        [[name, *(f"{x:.3f}" for x in msgspec.structs.astuple(s))] for name, s in scores.items()],
    )
    log.info(
        "%s, on %s titles, is in %s%s",
        model.header.classifier,
        f"{len(texts):,}",
        out,
        skipped_text(reading.skipped),
    )
