/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Two endpoints that know each other, for one thread to drive. */
#ifndef FT_PAIR_H
#define FT_PAIR_H

#include "common/endpoint.h"

struct ft_pair {
	struct ft_endpoint sender;
	struct ft_endpoint receiver;
	fi_addr_t to_receiver;
};

void ft_pair_open(struct ft_pair *pair,
		  const struct ft_endpoint_options *options);
void ft_pair_close(struct ft_pair *pair);

/* Returns how many completions both had, and yields if there was none. */
size_t ft_pair_poll(struct ft_pair *pair);

#endif
