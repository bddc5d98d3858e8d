// Every page works without this. It adds keys, dropping in a photo, and sections that fill in later.
const RETRY_MS = 1000;

addEventListener("keydown", event => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus(); else control.click();
});

// Arrow keys change a closed list at each step, so a keyboard applies its choice with the button.
let byKeyboard = false;
for (const name of ["keydown", "pointerdown"]) addEventListener(name, () => byKeyboard = name == "keydown");
addEventListener("change", ({target}) => {
  if (target.matches("[type=file]") || target.matches(".filters select") && !byKeyboard) target.form.requestSubmit();
});
addEventListener("formdata", ({target, formData}) => {
  if (target.matches(".filters")) for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
// Back would otherwise keep the choice that led away, beside the earlier results.
addEventListener("pageshow", () => setTimeout(() => [...document.forms].forEach(form => form.reset())));

const byPhoto = document.getElementById("by-photo");
if (byPhoto) {
  addEventListener("dragover", event => { event.preventDefault(); document.body.classList.add("dragging"); });
  addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  addEventListener("drop", event => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    byPhoto.photo.files = event.dataTransfer.files;
    byPhoto.requestSubmit();
  });
}

async function fillIn() {
  while (document.querySelector("[data-live] [data-waiting]")) {
    await new Promise(resolve => setTimeout(resolve, RETRY_MS));
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    for (const section of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(section.id);
      if (!fresh) return location.reload();
      if (!fresh.querySelector("[data-waiting]") || fresh.textContent != section.textContent) section.replaceWith(fresh);
    }
  }
}
fillIn();
