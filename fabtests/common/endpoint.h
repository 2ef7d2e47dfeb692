/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A reliable endpoint of any provider, with a completion queue of its own.
 * A failure of any call here ends the program.
 */
#ifndef FT_ENDPOINT_H
#define FT_ENDPOINT_H

#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>

#define FT_POLL_BATCH 64

struct ft_endpoint_options {
	const char *provider; /* NULL leaves the choice to libfabric */
	const char *source;   /* NULL leaves the choice to the provider */
	const char *domain;   /* likewise */
	enum fi_threading threading;
	bool rma; /* as well as messages */
};

struct ft_endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool borrows; /* those two */
	struct fid_cq *cq;
	struct fid_av *av; /* FI_EP_RDM only */
	struct fid_ep *ep; /* likewise */
	struct fid_eq *eq; /* FI_EP_MSG only */
};

struct ft_name {
	char bytes[FI_NAME_MAX];
};

/* Asks for what MPI does: ordered messages from unregistered memory. */
struct fi_info *ft_hints(const struct ft_endpoint_options *options);

/* Returns what fi_getinfo() does. */
int ft_getinfo(const char *source, const struct fi_info *hints,
	       struct fi_info **info);
_Noreturn void ft_no_provider(const struct ft_endpoint_options *options,
			      int result);

/* Like fi_dupinfo(), it makes an empty one from NULL. */
struct fi_info *ft_copy_info(const struct fi_info *info);

/* Opens a connectionless one, in a domain of its own. */
void ft_endpoint_open(struct ft_endpoint *endpoint,
		      const struct ft_endpoint_options *options);

/* Takes over @info. With a @lender, it uses that one's domain. */
void ft_endpoint_open_as(struct ft_endpoint *endpoint, struct fi_info *info,
			 const struct ft_endpoint *lender);
void ft_endpoint_close(struct ft_endpoint *endpoint);

/* Makes a fid_ep on the queues of @endpoint, as each connection needs. */
struct fid_ep *ft_endpoint_enable(struct ft_endpoint *endpoint,
				  struct fi_info *info);

struct ft_name ft_name_of(struct fid *fid);
struct ft_name ft_endpoint_name(const struct ft_endpoint *endpoint);
fi_addr_t ft_endpoint_add_peer(struct ft_endpoint *endpoint,
			       const struct ft_name *name);

/* Ends the program if @result is a negative FI_E* number. */
void ft_check(const char *call, ssize_t result);

_Noreturn void ft_poll_failed(struct fid_cq *cq, ssize_t result);

/* These two are inline because a benchmark counts them against the provider. */

/*
 * Returns how many completions it read, perhaps none. Without FI_TAGGED, only
 * their number is of use.
 */
static inline size_t
ft_endpoint_poll(struct ft_endpoint *endpoint,
		 struct fi_cq_tagged_entry entries[FT_POLL_BATCH])
{
	ssize_t count = fi_cq_read(endpoint->cq, entries, FT_POLL_BATCH);

	if (count >= 0)
		return (size_t)count;
	if (count != -FI_EAGAIN)
		ft_poll_failed(endpoint->cq, count);
	return 0;
}

/* Takes the result of a call that posts; false means "try again". */
static inline bool ft_posted(const char *call, ssize_t result)
{
	if (__builtin_expect(!result, 1))
		return true;
	if (result != -FI_EAGAIN)
		ft_check(call, result);
	return result > 0;
}

#endif
