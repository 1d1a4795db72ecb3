defaults:
  - cache_schema
  - common
  - _self_

hydra:
  help:
    header: "vqa-cl cache [cache=DIR] [clear=STAGE|all]: show the stage cache's size, or clear it."
    template: |
      ${hydra.help.header}

      cache: ${cache}
      clear: null
