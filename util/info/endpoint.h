/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An endpoint of the provider that is linked in, whose insides can be seen. */
#ifndef INFO_ENDPOINT_H
#define INFO_ENDPOINT_H

#include "fi/ep.h"

struct endpoint {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
};

/* What a program that asks for rdmastor by name would get, or NULL. */
struct fi_info *endpoint_offers(void);

/* Close it even if this fails. Without @allows_shm, it uses only its device. */
int endpoint_open(struct endpoint *endpoint, struct fi_info *offer,
		  bool allows_shm);
void endpoint_close(struct endpoint *endpoint);

const struct rs_domain *endpoint_domain(const struct endpoint *endpoint);
struct rs_worker *endpoint_worker(const struct endpoint *endpoint);

/*
 * Takes the buffers and the queue pairs of up to @most connections, and
 * connects none. Returns how many fitted, and in *@err why no more did.
 */
size_t endpoint_fill(struct endpoint *endpoint, size_t most, int *err);

/*
 * Sends @len bytes to @peer unless that is NULL, and if it @receives, checks a
 * message as long. A failure closes the endpoint.
 */
int endpoint_transfer(struct endpoint *endpoint, const union rs_addr *peer,
		      bool receives, size_t len);

/*
 * Sends itself a message that is too large to be eager, and checks it. That
 * takes two connections.
 */
int endpoint_echo(struct endpoint *endpoint);

#endif
