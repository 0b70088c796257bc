// corpus_cxx ITERATIONS PAUSE_US BEHAVIOUR: as corpus.c, with the containers of C++.
#include <list>
#include <memory>
#include <string>
#include <unistd.h>
#include <unordered_map>

#include "accountd.h"

namespace shop
{

class Sessions
{
	std::unordered_map<long, std::string> by_id;
	std::list<long> order;

      public:
	__attribute__((noinline)) void leak_session(long id)
	{
		by_id.emplace(id, std::string(64, 'x'));
	}

	void remember(long id)
	{
		leak_session(id);
		order.push_back(id);
		if (order.size() > 100) {
			by_id.erase(order.front());
			order.pop_front();
		}
	}
};

struct Peer {
	std::shared_ptr<Peer> other;
};

__attribute__((noinline)) static void leak_cycle()
{
	auto peer = std::make_shared<Peer>();

	peer->other = peer;
}

} // namespace shop

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	const std::string behaviour = argv[3];
	const long pause_us = std::stol(argv[2]);
	shop::Sessions sessions;

	for (long i = 0; i < std::stol(argv[1]); i++) {
		if (behaviour == "leak_session")
			sessions.leak_session(i);
		else if (behaviour == "leak_cycle")
			shop::leak_cycle();
		else
			sessions.remember(i);
		accountd_mark(nullptr);
		if (pause_us)
			usleep(pause_us);
	}
}
