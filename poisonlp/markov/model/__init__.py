"""What a log says about a Markov game, and how sure a learner can be of it.

There are H steps, S states, and n players with A_1..A_n actions. Their product is the *grid*, which is never
built. A *node* is a step and a state at which the game can be. Each player has a *menu* of actions there, and
the node's *cells* are the product of the menus.
"""
