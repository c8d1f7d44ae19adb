//! Files as stewards really bring them: the right result, or a load that stops and says why.
