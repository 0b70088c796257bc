PACKAGES_test += iproute2
