"""PEVA: the network, its diffusion process and the world model built on them."""
