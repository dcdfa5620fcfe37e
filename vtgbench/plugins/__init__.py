"""The built-in plugins. They import only `vtgbench.api`, as any other package's would."""
