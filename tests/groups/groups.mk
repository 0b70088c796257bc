PACKAGES_test-long += postgresql
