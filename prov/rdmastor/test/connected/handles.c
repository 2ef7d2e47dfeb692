/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The handles in an fi_info: passive endpoints, and unanswered requests. */
#include <netinet/in.h>

#include "connected/net.h"

static struct sockaddr_in name_of_pep(struct fid_pep *pep)
{
	struct sockaddr_in name;
	size_t len = sizeof(name);

	BED_MUST(fi_getname(&pep->fid, &name, &len));
	return name;
}

BOTH_TEST(handles, an_endpoint_takes_over_the_name_of_a_passive_one, 3)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct request donor = { .info = fi_dupinfo(client->node.info) };
	struct sockaddr_in name, *seen;
	struct request *request;
	struct fid_pep *pep;
	struct fid_ep *second;
	struct pair pair;

	BED_MUST(fi_passive_ep(client->node.fabric, donor.info, &pep, NULL));
	name = name_of_pep(pep);
	cr_assert(name.sin_port);
	donor.info->handle = &pep->fid;
	pair.client = end_open(client, &donor);
	NET_FAILS(fi_endpoint(client->node.domain, donor.info, &second, NULL),
		  FI_EINVAL);
	BED_MUST(fi_close(&pep->fid));

	BED_MUST(fi_connect(pair.client->node.ep, &server->node.name, NULL, 0));
	request = party_request(server);
	seen = request->info->dest_addr;
	cr_assert_eq(seen->sin_port, name.sin_port);
	pair.server = end_open(server, request);
	BED_MUST(fi_accept(pair.server->node.ep, NULL, 0));
	end_await_connection(pair.client);
	end_await_connection(pair.server);
	pair_check(pair);

	/* One that listens keeps its name. */
	donor.info->handle = &server->pep->fid;
	NET_FAILS(fi_endpoint(server->node.domain, donor.info, &second, NULL),
		  FI_EINVAL);
	pair_check(pair_connect(client, server));
	donor.info->handle = NULL;
	fi_freeinfo(donor.info);
}

BOTH_TEST(handles, closing_a_request_rejects_it, 3)
{
	struct party *server = party_open_listening(NULL);
	struct end *caller = end_dial(party_open(NULL), server);

	BED_MUST(fi_close(party_request(server)->info->handle));
	cr_assert_eq(end_failure(caller), FI_ECONNREFUSED);
}

BOTH_TEST(handles, a_request_whose_caller_has_left_ends_in_an_error, 10)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct end *caller = end_dial(client, server), *answer;
	struct request *request = party_request(server);

	end_close(caller);
	net_poll_for(NET_QUIET_MSEC);
	answer = end_open(server, request);
	if (!fi_accept(answer->node.ep, NULL, 0))
		cr_assert(end_failure(answer));
	cr_assert(!answer->connected);
	pair_check(pair_connect(client, server));
}

BOTH_TEST(handles, a_passive_endpoint_has_no_option_to_set, 1)
{
	size_t size = 1;

	NET_FAILS(fi_setopt(&party_open_listening(NULL)->pep->fid,
			    FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &size,
			    sizeof(size)),
		  FI_ENOPROTOOPT);
}
