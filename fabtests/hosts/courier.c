/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An application that, unlike MPI, carries on after errors. It sends numbered
 * messages one at a time, and each tells how the send before it ended. So the
 * receiver can check that none comes twice or late, and that each one which
 * was reported as sent has come.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_tagged.h>

#include "common/endpoint.h"
#include "common/payload.h"
#include "common/program.h"

/* A tag is a number, and below it these. */
#define FOLLOWS_SUCCESS 1
#define IS_LAST 2
#define FLAG_BITS 2

#define MAX_SIZE (96 * FT_KIB)
#define NAP_USEC 50000

static const char usage[] =
	"Usage: rdmastor-courier receive ADDRESS PORT\n"
	"       rdmastor-courier send ADDRESS PORT\n"
	"\n"
	"The sender goes on until SIGTERM, and then has the receiver end too.\n";

static volatile sig_atomic_t is_stopping;
static char buffer[MAX_SIZE];

static void stop(int number)
{
	is_stopping = 1;
}

static size_t size_of(uint64_t number)
{
	return ft_scramble(number) % MAX_SIZE;
}

/* Gives the one operation's completion, whose error number may be zero. */
static struct fi_cq_err_entry await(struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	ssize_t result;

	while ((result = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
		usleep(NAP_USEC);
	if (result > 0)
		return (struct fi_cq_err_entry){ .tag = entry.tag,
						 .len = entry.len };
	if (result == -FI_EAVAIL)
		result = fi_cq_readerr(cq, &error, 0);
	ft_check("reading the CQ", result);
	return error;
}

static void send_all(struct ft_endpoint *own)
{
	uint64_t flags = 0, number = 0;
	struct fi_context2 context;
	int err = -1, earlier;
	fi_addr_t peer;

	if (fi_av_insert(own->av, own->info->dest_addr, 1, &peer, 0, NULL) != 1)
		ft_fail("fi_av_insert refused the peer's name");
	signal(SIGTERM, stop);
	while (!(flags & IS_LAST)) {
		size_t size = size_of(++number);

		flags = (err ? 0 : FOLLOWS_SUCCESS) |
			(is_stopping ? IS_LAST : 0);
		ft_payload_fill(buffer, size, number);
		ft_check("fi_tsend",
			 fi_tsend(own->ep, buffer, size, NULL, peer,
				  number << FLAG_BITS | flags, &context));
		earlier = err;
		err = await(own->cq).err;
		if (err != earlier)
			printf("%s from message %" PRIu64 " on: %s\n",
			       err ? "failing" : "delivering", number,
			       fi_strerror(err));
		usleep(NAP_USEC);
	}
	if (err)
		ft_fail("the last message has failed");
	printf("sent %" PRIu64 " messages\n", number);
}

static void receive_all(struct ft_endpoint *own)
{
	struct fi_cq_err_entry got = { 0 };
	uint64_t latest = 0, count = 0;
	struct fi_context2 context;

	puts("listening");
	while (got.err || !(got.tag & IS_LAST)) {
		uint64_t number;

		ft_check("fi_trecv",
			 fi_trecv(own->ep, buffer, sizeof(buffer), NULL,
				  FI_ADDR_UNSPEC, 0, UINT64_MAX, &context));
		got = await(own->cq);
		number = got.tag >> FLAG_BITS;
		if (got.err) {
			printf("a receive failed: %s\n", fi_strerror(got.err));
			continue;
		}
		if (number <= latest ||
		    (got.tag & FOLLOWS_SUCCESS && number != latest + 1))
			ft_fail("message %" PRIu64 " follows %" PRIu64, number,
				latest);
		if (got.len != size_of(number) ||
		    ft_payload_mismatch(buffer, got.len, number) < got.len)
			ft_fail("message %" PRIu64 " is damaged", number);
		latest = number;
		count++;
	}
	printf("verified %" PRIu64 " messages\n", count);
}

int main(int argc, char **argv)
{
	struct ft_endpoint_options options = { .threading = FI_THREAD_DOMAIN };
	bool sends = argc == 4 && !strcmp(argv[1], "send");
	struct fi_info *info, *hints;
	struct ft_endpoint own;

	if (!sends && (argc != 4 || strcmp(argv[1], "receive") != 0)) {
		fputs(usage, stderr);
		return 2;
	}
	setlinebuf(stdout);
	hints = ft_hints(&options);
	ft_check("fi_getinfo", fi_getinfo(FI_VERSION(1, 17), argv[2], argv[3],
					  sends ? 0 : FI_SOURCE, hints, &info));
	fi_freeinfo(hints);
	ft_endpoint_open_as(&own, info, NULL);
	if (sends)
		send_all(&own);
	else
		receive_all(&own);
	ft_endpoint_close(&own);
	return 0;
}
