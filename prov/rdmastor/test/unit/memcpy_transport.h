/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The least that core/transport.h asks of a transport: frames, READs and WRITEs
 * between the workers of one process, by memcpy. It takes no credits, and
 * checks no rkey.
 */
#ifndef RS_UNIT_MEMCPY_TRANSPORT_H
#define RS_UNIT_MEMCPY_TRANSPORT_H

#include "core/iface.h"

void memcpy_add_iface(struct rs_worker *worker);
/* Opens a connection from @peer's worker, in place of any that the two have. */
int memcpy_connect(struct rs_iface *iface, struct rs_peer *peer);

#endif
