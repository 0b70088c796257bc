PACKAGES_test += libmimalloc2.0 libtcmalloc-minimal4
