# Permittivity from measured microwaves: the Institut Fresnel's foam cylinder, with a plastic rod beside it.
name: fresnel
steps:
  - read: {path: $TOMOLOOM_DATA/fresnel_2005/FoamDielExtTM.exp, model: microwave}
  - distorted_born
  - threshold: {classes: 3}
