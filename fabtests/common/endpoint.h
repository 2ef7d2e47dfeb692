/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A reliable connectionless endpoint of any provider, with a domain and a
 * completion queue of its own. A failure of any call here ends the program.
 */
#ifndef FT_ENDPOINT_H
#define FT_ENDPOINT_H

#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

#define FT_POLL_BATCH 64

struct ft_endpoint_options {
	const char *provider; /* NULL leaves the choice to libfabric */
	const char *source;   /* NULL leaves the choice to the provider */
	enum fi_threading threading;
	bool rma; /* as well as messages */
};

struct ft_endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
};

struct ft_name {
	char bytes[FI_NAME_MAX];
};

void ft_endpoint_open(struct ft_endpoint *endpoint,
		      const struct ft_endpoint_options *options);
void ft_endpoint_close(struct ft_endpoint *endpoint);

struct ft_name ft_endpoint_name(const struct ft_endpoint *endpoint);
fi_addr_t ft_endpoint_add_peer(struct ft_endpoint *endpoint,
			       const struct ft_name *name);

/* Returns how many completions it read, perhaps none. */
size_t ft_endpoint_poll(struct ft_endpoint *endpoint,
			struct fi_cq_tagged_entry entries[FT_POLL_BATCH]);

/* Ends the program if @result is a negative FI_E* number. */
void ft_check(const char *call, ssize_t result);

/* Takes the result of a call that posts; false means "try again". */
bool ft_posted(const char *call, ssize_t result);

#endif
