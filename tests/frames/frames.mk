PACKAGES_test += libpython3-dev
