//! The HTML pages in headless Chromium.

mod browser;
mod run_page;
