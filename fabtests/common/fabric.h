/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The part of the harness that uses libfabric. It works with any provider. */
#ifndef FT_FABRIC_H
#define FT_FABRIC_H

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "common/harness.h"

#define FT_API_VERSION FI_VERSION(1, 17)
#define FT_POLL_BATCH 64
#define FT_REMOTE_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* These fail if the result is a negative FI_E* number. */
#define FT_CHECK(call) ft_check(#call, call)
#define FT_CLOSE(object) ft_check("closing " #object, fi_close(&(object)->fid))
void ft_check(const char *call, ssize_t result);

/* From the command line. NULL leaves the choice to libfabric. */
extern const char *ft_provider, *ft_source, *ft_domain;

/* clang-format off */
#define FT_FABRIC_OPTIONS                                                      \
	{ "-p", "PROVIDER", "the provider (default: libfabric's first choice)", \
	  .text = &ft_provider },                                              \
	{ "-s", "ADDRESS", "the source address", .text = &ft_source }
/* clang-format on */

struct ft_endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool shares_domain;
	struct fid_cq *cq;
	/* FI_EP_RDM */
	struct fid_av *av;
	struct fid_ep *ep;
	/* FI_EP_MSG, where the caller owns a fid_ep for each connection */
	struct fid_eq *eq;
	struct fid_pep *pep;
};

struct ft_name {
	char bytes[FI_NAME_MAX];
};

/* Asks for what MPI does, ordered messages from any memory, and for @caps. */
struct fi_info *ft_hints(uint64_t caps, enum fi_threading threading);

/* fi_getinfo(), at the source address and the version that the tests use. */
int ft_try_getinfo(const struct fi_info *hints, struct fi_info **info);
_Noreturn void ft_no_provider(int result);

/* Frees @hints. */
struct fi_info *ft_getinfo(const char *node, const char *service,
			   uint64_t flags, struct fi_info *hints);

/*
 * Takes over @info. It opens a domain unless it has a @sibling's to share, and
 * a CQ for ft_poll() unless @cq_attr asks for another kind.
 */
struct ft_endpoint ft_open(struct fi_info *info,
			   const struct ft_endpoint *sibling,
			   struct fi_cq_attr *cq_attr);

/* The usual case, from ft_hints(). */
struct ft_endpoint ft_open_rdm(uint64_t caps, enum fi_threading threading);
void ft_close(struct ft_endpoint *endpoint);

/* With FI_EP_MSG it names a listener, which it opens at the first call. */
struct ft_name ft_getname(struct ft_endpoint *endpoint);
fi_addr_t ft_av_insert(struct ft_endpoint *endpoint, const void *name);

/* The same for a @peer in this process. */
fi_addr_t ft_av_insert_local(struct ft_endpoint *endpoint,
			     struct ft_endpoint *peer);

/* Both send private @data, and return before FI_CONNECTED. */
struct fid_ep *ft_connect(struct ft_endpoint *endpoint,
			  const struct ft_name *listener, const void *data,
			  size_t size);
struct fid_ep *ft_accept(struct ft_endpoint *endpoint, struct fi_info *request,
			 const void *data, size_t size);

/* The MR is enabled, and covers at least one byte. */
struct fid_mr *ft_mr_reg(const struct ft_endpoint *endpoint, void *buffer,
			 size_t size, uint64_t access);

/* What a peer calls the start of an MR over @buffer. */
uint64_t ft_remote_address(const struct ft_endpoint *endpoint,
			   const void *buffer);

/* Reads a completion or an error, if there is one. A success has err 0. */
bool ft_next_completion(struct fid_cq *cq, struct fi_cq_err_entry *entry);

_Noreturn void ft_poll_failed(struct fid_cq *cq, ssize_t result);

/* The rest is inline, because a benchmark counts it against the provider. */

/* Returns how many it read. Without FI_TAGGED, only that number is of use. */
static inline size_t ft_poll(struct ft_endpoint *endpoint,
			     struct fi_cq_tagged_entry entries[FT_POLL_BATCH])
{
	ssize_t count = fi_cq_read(endpoint->cq, entries, FT_POLL_BATCH);

	if (count >= 0)
		return (size_t)count;
	if (count != -FI_EAGAIN)
		ft_poll_failed(endpoint->cq, count);
	return 0;
}

/* For a call that posts an operation; false means "try again". */
#define FT_POSTED(call) ft_posted(#call, call)

static inline bool ft_posted(const char *call, ssize_t result)
{
	if (__builtin_expect(!result, 1))
		return true;
	if (result != -FI_EAGAIN)
		ft_check(call, result);
	return result > 0;
}

#endif
