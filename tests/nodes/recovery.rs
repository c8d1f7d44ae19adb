//! A node comes back from a kill, a full disk or lost state, with every charge and revoke.
