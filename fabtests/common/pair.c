/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/pair.h"

#include <sched.h>

void ft_pair_open(struct ft_pair *pair,
		  const struct ft_endpoint_options *options)
{
	struct ft_name name;

	ft_endpoint_open(&pair->sender, options);
	ft_endpoint_open(&pair->receiver, options);
	name = ft_endpoint_name(&pair->receiver);
	pair->to_receiver = ft_endpoint_add_peer(&pair->sender, &name);
	name = ft_endpoint_name(&pair->sender);
	ft_endpoint_add_peer(&pair->receiver, &name);
}

void ft_pair_close(struct ft_pair *pair)
{
	ft_endpoint_close(&pair->sender);
	ft_endpoint_close(&pair->receiver);
}

size_t ft_pair_poll(struct ft_pair *pair)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	size_t count;

	count = ft_endpoint_poll(&pair->receiver, entries);
	count += ft_endpoint_poll(&pair->sender, entries);
	/* A software device does its work in kernel threads. */
	if (!count)
		sched_yield();
	return count;
}
