"""Times the fast paths against the paper's recipe, and every interface at two sizes."""
