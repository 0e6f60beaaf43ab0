// The page follows the system's light or dark setting until this button overrides it.

function offerTheme() {
  const button = document.getElementById("theme");
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);
  const relabel = () => {
    button.textContent = isDark() ? "Light theme" : "Dark theme";
  };
  button.addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    relabel();
  });
  systemIsDark.addEventListener("change", relabel);
  relabel();
  button.hidden = false;
}

offerTheme();
