"""The data owner's questions: how little changes what is learned, what that can cost, and what a policy's
price is. Nothing here draws or prints.
"""
