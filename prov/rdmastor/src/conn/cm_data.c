/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/cm_data.h"

#include <errno.h>
#include <string.h>

struct rs_rdm_cm_wire rs_rdm_cm_encode(const struct rs_cm_data *cm_data)
{
	return (struct rs_rdm_cm_wire){
		.magic = htole32(RS_RDM_CM_MAGIC),
		.version = RS_WIRE_VERSION,
		.reason = cm_data->reason,
		.port = htole16(cm_data->port),
		.incarnation = htole64(cm_data->incarnation),
		.serial = htole64(cm_data->serial),
		.flush_key = htole32(cm_data->flush_key),
		.features = htole32(cm_data->features),
	};
}

static int identify(struct rs_cm_data *cm_data, bool is_ours, uint8_t version)
{
	*cm_data = (struct rs_cm_data){ 0 };
	if (!is_ours)
		return -EPROTO;
	cm_data->version = version;
	return version == RS_WIRE_VERSION ? 0 : -EPROTONOSUPPORT;
}

int rs_rdm_cm_decode(struct rs_cm_data *cm_data, const void *data)
{
	struct rs_rdm_cm_wire wire;
	int err;

	memcpy(&wire, data, sizeof(wire));
	err = identify(cm_data, le32toh(wire.magic) == RS_RDM_CM_MAGIC,
		       wire.version);
	if (err)
		return err;
	cm_data->reason = wire.reason;
	cm_data->port = le16toh(wire.port);
	cm_data->incarnation = le64toh(wire.incarnation);
	cm_data->serial = le64toh(wire.serial);
	cm_data->flush_key = le32toh(wire.flush_key);
	cm_data->features = le32toh(wire.features);
	return cm_data->port ? 0 : -EPROTO;
}

struct rs_msg_cm_wire rs_msg_cm_encode(const struct rs_cm_data *cm_data,
				       struct rs_private_data data)
{
	struct rs_msg_cm_wire wire = {
		.magic = htole32(RS_MSG_CM_MAGIC),
		.version = RS_WIRE_VERSION,
		.reason = cm_data->reason,
		.features = (uint8_t)cm_data->features,
		.data_len = (uint8_t)rs_min(data.len, RS_MSG_CM_USER_DATA),
		.flush_key = htole32(cm_data->flush_key),
	};

	if (data.len)
		memcpy(wire.data, data.bytes, wire.data_len);
	return wire;
}

int rs_msg_cm_decode(struct rs_cm_data *cm_data, struct rs_private_data *data,
		     const void *from)
{
	struct rs_msg_cm_wire wire;
	int err;

	memcpy(&wire, from, sizeof(wire));
	*data = (struct rs_private_data){
		(const char *)from + offsetof(struct rs_msg_cm_wire, data), 0
	};
	err = identify(cm_data, le32toh(wire.magic) == RS_MSG_CM_MAGIC,
		       wire.version);
	if (err || wire.data_len > RS_MSG_CM_USER_DATA)
		return err ? err : -EPROTO;
	cm_data->reason = wire.reason;
	cm_data->features = wire.features;
	cm_data->flush_key = le32toh(wire.flush_key);
	data->len = wire.data_len;
	return 0;
}
