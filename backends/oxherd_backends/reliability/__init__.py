"""What keeps a job from paying for a fault elsewhere. Every backend and every kind of worker uses these."""
