/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Holding the sizes and counts in an application's hints against our limits. */
#ifndef RS_FI_ATTRS_H
#define RS_FI_ATTRS_H

#include "fi/objects.h"

/* One of the attribute structures of @hints; a zeroed one if it is missing. */
#define RS_HINT(hints, attr)                        \
	((hints) && (hints)->attr ? (hints)->attr : \
				    &(__typeof__(*(hints)->attr)){ 0 })

/* The first field that asks for too much. With none, the name is NULL. */
struct rs_fi_excess {
	const char *name;
	size_t asked;
	size_t most;
};

struct rs_fi_excess rs_fi_excess_of(const struct fi_info *hints,
				    enum rs_ep_type kind);
/* The same for the limits that depend on the device. */
struct rs_fi_excess rs_fi_excess_on(const struct fi_info *hints,
				    enum rs_ep_type kind,
				    const struct rs_port *port);

/* Makes room for so many peers in its endpoints, unless one is open already. */
void rs_fi_domain_expect_peers(struct rs_fi_domain *domain, size_t peers);

#endif
