"""What the owner of a log can prove about the maximum-likelihood learner, if rewards were tampered with.

The learner adopts a policy π. A policy's *occupancy* d says how often it plays each cell, with the discount
applied, so its return on the mean rewards R is d·R. A *rival* is a cell in which one player departs from π at
one node. Its *contrast* g is the occupancy of following π from that node, less that of playing the rival
first, and its *gap* is g·R. π stays the only optimum exactly while every gap is positive.

Both d·R and g·R are linear in R, so the cheapest way to lower either is a fractional knapsack.

    estimate, thin   what is learned, and each player's rivals
    player           one player's gaps and contrasts
    chain            occupancies and values under one policy
    knapsack         the changes that are possible, and the cheapest use of them
    radius           the rivals whose gaps are cheapest to close
    guarantee        the value that survives a budget, and the policy with the most
    proofs           the checks on all of these
    certificate      the answer
    certifying       `certify`, which joins them
"""
