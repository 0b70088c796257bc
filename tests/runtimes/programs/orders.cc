/*
 * Holds objects of known classes among freed ones, prints a line, and ends with its input. With an
 * argument it leaks orders instead.
 */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>

namespace shop
{
struct Order {
	virtual ~Order() = default;

      private:
	char note[192] = "a secret";
};

/* As large as an Order, so that only its vtable tells it apart. */
struct Refund : Order {
};

template <typename Key> struct Index {
	virtual ~Index() = default;

      private:
	Key keys[5] = {};
};

struct Customer {
	long fields[40] = {};
};
} // namespace shop

static void leak(std::vector<shop::Order *> &orders)
{
	puts("{}");
	fflush(stdout);
	for (;; usleep(10000)) {
		for (int i = 0; i < 200; i++)
			orders.push_back(new shop::Order);
	}
}

int main(int argc, char **)
{
	std::vector<shop::Order *> orders;
	std::vector<std::shared_ptr<shop::Customer>> customers;
	std::vector<shop::Index<long>> array(100000);
	std::vector<shop::Index<long> *> indexes;
	std::vector<void *> names;

	if (argc > 1)
		leak(orders);
	for (int i = 0; i < 400000; i++) {
		orders.push_back(i % 4 ? new shop::Order : new shop::Refund);
		indexes.push_back(new shop::Index<long>);
		if (i % 100 == 0)
			names.push_back(new shop::Index<std::map<std::string, int>>);
		if (i % 10 == 0)
			customers.push_back(std::make_shared<shop::Customer>());
		if (i % 100 == 0)
			memset(malloc(3000), 1, 3000);
	}
	/* A freed block can keep its vtable pointer, and a small one stays in a fastbin. */
	for (int i = 0; i < 400000; i++) {
		if (i % 4 == 1)
			delete orders[i];
		if (i % 2)
			delete indexes[i];
	}
	puts("{}");
	fflush(stdout);
	return getchar() == EOF ? 0 : 1;
}
