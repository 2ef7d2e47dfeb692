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

/* Close it even if this fails. */
int endpoint_open(struct endpoint *endpoint, struct fi_info *offer);
void endpoint_close(struct endpoint *endpoint);

const struct rs_domain *endpoint_domain(const struct endpoint *endpoint);

/*
 * Takes the buffers and the queue pairs of up to @most connections, and
 * connects none. Returns how many fitted, and in *@err why no more did.
 */
size_t endpoint_fill(struct endpoint *endpoint, size_t most, int *err);

/*
 * Sends itself a message that is too large to be eager, and checks it. That
 * takes two connections. Then it closes.
 */
int endpoint_echo(struct endpoint *endpoint);

#endif
