"""What the world models and the policy are built from: diffusion, embeddings, kernels and checkpoints."""
