"""The stages that describe a material sample, such as a foam, a rock or a bone."""
