"""The parts of `Crawler`. They import what does the work only when it is called."""
