"""Results as pictures: the HTML report, and the steps of one photo."""
