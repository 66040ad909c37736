"""The operator, and the two processes of the scheduler pod."""
