# What the Compose stack monitors when MMC_COMMAND is `serve`. See docs/configuration.md.
timezone: America/New_York
store: postgresql://mmc@postgres/mmc
models:
  chest-xray:
    source:
      url: postgresql://mmc_reader@mirror.invalid/pacs # its password goes in secrets/pgpass
      table: mmc_images
    reference: {from: 2025-01-01, to: 2025-03-31}
