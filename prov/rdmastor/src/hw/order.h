/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The order in which fi_getinfo() lists ports. Most programs take the first.
 *
 * The fastest come first, IPv4 before IPv6, and link-local addresses last. That
 * much is the same in every process.
 *
 * A domain sends from one device, so all processes of a job must choose ports
 * that reach each other. A port therefore trades places only with equally fast
 * ones on its network. Among those the nearest comes first, and equally near
 * ones are rotated, differently in each process, to spread the load.
 *
 * No rotation is ideal for every caller. Some take the first entry; others,
 * such as Open MPI, index the list by their rank. With two processes and two
 * ports, the first kind needs opposite lists and the second equal ones. So one
 * rule serves all: rotate N ports by the digit sum of the rank in base N. That
 * spreads the first kind evenly over every N ranks, and the second over every N
 * * N. A smaller job of the second kind can set FI_RDMASTOR_NEAREST=0.
 */
#ifndef RS_HW_ORDER_H
#define RS_HW_ORDER_H

#include "hw/ports.h"

int rs_ports_order(struct rs_port *ports, size_t count, enum rs_reach reach);

#endif
