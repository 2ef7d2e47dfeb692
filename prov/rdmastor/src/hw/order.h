/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The order in which ports are offered, of which most programs take the first.
 *
 * The fastest come first, IPv4 before IPv6, and link-local addresses last. That
 * is the same for every process.
 *
 * A domain sends from its one device, so the processes of a job must all choose
 * ports that reach each other. Ports therefore only change places with equally
 * fast ones on the same network, and by default only if they can connect to
 * those. Among those the nearest comes first, and processes take turns at
 * equally near ones.
 */
#ifndef RS_HW_ORDER_H
#define RS_HW_ORDER_H

#include "hw/ports.h"

int rs_ports_order(struct rs_port *ports, size_t count, enum rs_reach reach);

#endif
