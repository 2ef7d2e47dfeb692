/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finding peers that have died.
 *
 * A connection that has been quiet gets a keepalive, which the peer's device
 * answers. So a peer that computes or is stopped still counts as alive. Silence
 * is counted in ticks of a timer, not by the clock, or a process that was
 * itself stopped would wake to find all its peers dead.
 *
 * A READ or WRITE may take any time, and only the device sees that its packets
 * are being acknowledged. So while one is outstanding the device decides, and
 * the transport keeps its retries within the peer time-out.
 */
#ifndef RS_CORE_KEEPALIVE_H
#define RS_CORE_KEEPALIVE_H

#include "core/worker.h"

void rs_keepalive_start(struct rs_worker *worker);
/* The nanoseconds that a transport may spend on retrying one WQE. */
uint64_t rs_keepalive_retry_time(const struct rs_options *options);
/* Whether its keepalive, or another WQE, is overdue. */
bool rs_keepalive_is_overdue(const struct rs_conn *conn);

#endif
