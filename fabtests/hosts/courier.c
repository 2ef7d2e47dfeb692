/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An application that, unlike MPI, carries on after errors. It sends numbered
 * messages one at a time, and each tells how the send before it ended. So the
 * receiver can check that none comes twice or late, and that each one which
 * was reported as sent has come.
 */
#include <signal.h>

#include "common/fabric.h"

/* A tag is a number, and below it these. */
#define FOLLOWS_SUCCESS 1
#define IS_LAST 2
#define FLAG_BITS 2

#define MAX_SIZE (96 * FT_KIB)
#define NAP_USEC 50000

static const struct ft_command command = {
	"rdmastor-courier send|receive ADDRESS PORT\n\n"
	"The sender goes on until SIGTERM, and then has the receiver end too.",
	(const struct ft_option[]){ { 0 } },
	.max_arguments = 3,
};

static volatile sig_atomic_t is_stopping;
static struct ft_endpoint endpoint;
static struct fi_context2 context;
static char buffer[MAX_SIZE];

static void stop(int number)
{
	is_stopping = 1;
}

static size_t size_of(uint64_t number)
{
	return ft_scramble(number) % MAX_SIZE;
}

static struct fi_cq_err_entry await_completion(void)
{
	struct fi_cq_err_entry entry;

	while (!ft_next_completion(endpoint.cq, &entry))
		usleep(NAP_USEC);
	return entry;
}

static void send_all(void)
{
	fi_addr_t peer = ft_av_insert(&endpoint, endpoint.info->dest_addr);
	uint64_t flags = 0, number = 0;
	int err = -1;

	signal(SIGTERM, stop);
	while (!(flags & IS_LAST)) {
		size_t size = size_of(++number);
		int earlier = err;

		flags = (err ? 0 : FOLLOWS_SUCCESS) |
			(is_stopping ? IS_LAST : 0);
		ft_fill(buffer, size, number);
		FT_CHECK(fi_tsend(endpoint.ep, buffer, size, NULL, peer,
				  number << FLAG_BITS | flags, &context));
		err = await_completion().err;
		if (err != earlier)
			printf("%s from message %" PRIu64 " on: %s\n",
			       err ? "failing" : "delivering", number,
			       fi_strerror(err));
		usleep(NAP_USEC);
	}
	ft_expect(!err, "the last message has failed");
	printf("sent %" PRIu64 " messages\n", number);
}

static void receive_all(void)
{
	struct fi_cq_err_entry got = { 0 };
	uint64_t latest = 0, count = 0;

	puts("listening");
	while (got.err || !(got.tag & IS_LAST)) {
		uint64_t number;

		FT_CHECK(fi_trecv(endpoint.ep, buffer, sizeof(buffer), NULL,
				  FI_ADDR_UNSPEC, 0, UINT64_MAX, &context));
		got = await_completion();
		number = got.tag >> FLAG_BITS;
		if (got.err) {
			printf("a receive failed: %s\n", fi_strerror(got.err));
			continue;
		}
		ft_expect(got.tag & FOLLOWS_SUCCESS ? number == latest + 1 :
						      number > latest,
			  "message %" PRIu64 " follows %" PRIu64, number,
			  latest);
		ft_expect(got.len == size_of(number),
			  "message %" PRIu64 " has the wrong length", number);
		ft_verify(buffer, got.len, number, "message %" PRIu64, number);
		latest = number;
		count++;
	}
	printf("verified %" PRIu64 " messages\n", count);
}

int main(int argc, char **argv)
{
	char **words = ft_parse_options(&command, argc, argv);
	const char *role = argv + argc - words == 3 ? words[0] : "";
	bool sends = !strcmp(role, "send");

	if (!sends && strcmp(role, "receive") != 0)
		ft_usage_error("give send or receive, an address and a port");
	setlinebuf(stdout);
	endpoint = ft_open(ft_getinfo(words[1], words[2], sends ? 0 : FI_SOURCE,
				      ft_hints(0, FI_THREAD_DOMAIN)),
			   NULL, NULL);
	if (sends)
		send_all();
	else
		receive_all();
	ft_close(&endpoint);
	return 0;
}
