"""Export and erasure of one recipient's data (the subject), and revocation of their tokens."""
