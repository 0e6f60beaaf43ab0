// Starts the page. It shows one example at a time: the one that the address names, or else the first.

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
  const named = (hash) => sections.find((section) => `#${section.id}` === hash);

  const reveal = (chosen) => {
    for (const section of sections) section.hidden = section !== chosen;
    for (const link of links) link.ariaCurrent = link.hash === `#${chosen.id}` ? "true" : null;
    timeline?.follow(describeExample(chosen));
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
  const followAddress = () => named(location.hash) && goTo(named(location.hash));
  addEventListener("hashchange", followAddress);
  if (sections.length > 0) reveal(sections[0]);
  timeline?.draw();
  followAddress();
}

startPage();
