"""Several ranks: how they meet, agree, and notice that one is lost."""
