// Starts the page. It shows one example at a time: the one that the address names, or else the first violation.

import { Timeline } from "./timeline.js";

function describeExample(section) {
  const { from, to, partition, offset } = section.dataset;
  const steps = [...section.querySelectorAll(".steps li")].map((item, index) => ({
    number: index + 1,
    t: Number(item.dataset.t),
    role: item.className,
    text: `${item.children[1].textContent}: ${item.children[2].textContent}`,
  }));
  return { from: Number(from), to: Number(to), partition: partition && Number(partition), offset, steps };
}

function startPage() {
  const data = document.getElementById("timeline-data");
  const timeline = data && new Timeline(JSON.parse(data.textContent));
  const sections = [...document.querySelectorAll(".example")];
  const links = [...document.querySelectorAll(".examples a")];
  const storyLink = document.getElementById("to-story");
  const named = (hash) => sections.find((section) => `#${section.id}` === hash);

  const reveal = (chosen) => {
    for (const section of sections) section.hidden = section !== chosen;
    for (const link of links) link.ariaCurrent = link.hash === `#${chosen.id}` ? "true" : null;
    timeline?.follow(describeExample(chosen));
    if (storyLink) Object.assign(storyLink, { hidden: false, hash: chosen.id });
  };
  const choose = (section) => {
    reveal(section);
    timeline?.zoomTo(describeExample(section));
    timeline?.draw();
  };
  const goTo = (section) => {
    choose(section);
    (timeline ? document.getElementById("plot") : section).focus({ preventScroll: true });
    (timeline ? document.getElementById("timeline") : section).scrollIntoView();
  };

  for (const link of links) {
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      history.replaceState(null, "", link.hash);
      const section = named(link.hash);
      if (!link.closest(".example")) return goTo(section);
      // The link has just been hidden with its section, so its twin takes the focus.
      choose(section);
      section.querySelector("[aria-current]").focus();
    });
  }
  storyLink?.addEventListener("click", (event) => {
    event.preventDefault();
    named(storyLink.hash).focus();
  });
  const followAddress = () => named(location.hash) && goTo(named(location.hash));
  addEventListener("hashchange", followAddress);
  // A page that passed opens calm: what is permitted is shown only when asked for.
  const first = sections.find((section) => section.classList.contains("violation"));
  if (first) reveal(first);
  else for (const section of sections) section.hidden = true;
  timeline?.draw();
  followAddress();
}

startPage();
