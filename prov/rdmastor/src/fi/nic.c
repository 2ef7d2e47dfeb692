/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The fid_nic of an fi_info. libfabric copies and frees it through its ops. */
#include <stdio.h>

#include "fi/objects.h"

/* Every pointer in the fid_nic leads into this one allocation. */
struct nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_link_attr link;
	struct rs_port port;
	struct rs_addr_text address;
	char vendor_id[16];
	char device_id[16];
	char revision[16];
};

static int nic_close(struct fid *fid)
{
	free(rs_container_of(fid, struct nic, fid.fid));
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = rs_fi_nic_create(
		&rs_container_of(fid, struct nic, fid.fid)->port);
	return *copy ? 0 : -FI_ENOMEM;
}

/* Appends to the YAML that fi_tostr() has put in @buf. */
static int nic_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct nic *nic = rs_container_of(fid, struct nic, fid.fid);
	const struct fi_pci_attr *pci = &nic->fid.bus_attr->attr.pci;
	size_t used = strnlen(buf, len);
	char bus[256] = "FI_BUS_UNKNOWN\n";

	if (nic->fid.bus_attr->bus_type == FI_BUS_PCI)
		snprintf(bus, sizeof(bus),
			 "FI_BUS_PCI\n"
			 "            fi_pci_attr:\n"
			 "                domain_id: %u\n"
			 "                bus_id: %u\n"
			 "                device_id: %u\n"
			 "                function_id: %u\n",
			 pci->domain_id, pci->bus_id, pci->device_id,
			 pci->function_id);
	snprintf(buf + used, len - used,
		 "    nic:\n"
		 "        fi_device_attr:\n"
		 "            name: %s\n"
		 "            device_id: %s\n"
		 "            device_version: %s\n"
		 "            vendor_id: %s\n"
		 "            driver: %s\n"
		 "            firmware: %s\n"
		 "        fi_bus_attr:\n"
		 "            bus_type: %s"
		 "        fi_link_attr:\n"
		 "            address: %s\n"
		 "            mtu: %zu\n"
		 "            speed: %zu\n"
		 "            state: FI_LINK_UP\n"
		 "            network_type: %s\n",
		 nic->device.name, nic->device_id, nic->revision,
		 nic->vendor_id, nic->device.driver, nic->device.firmware, bus,
		 nic->link.address, nic->link.mtu, nic->link.speed,
		 nic->link.network_type);
	return 0;
}

static struct fi_ops nic_ops = {
	.size = sizeof(struct fi_ops),
	.close = nic_close,
	.control = nic_control,
	.tostr = nic_tostr,
	RS_UNSUPPORTED(fi_ops, bind),
	RS_UNSUPPORTED(fi_ops, ops_open),
	RS_UNSUPPORTED(fi_ops, ops_set),
};

static char *network_type(const struct rs_port *port)
{
	if (!port->number)
		return "Shared memory";
	return port->ethernet ? "Ethernet" : "InfiniBand";
}

struct fid_nic *rs_fi_nic_create(const struct rs_port *port)
{
	struct nic *nic = calloc(1, sizeof(*nic));

	if (!nic)
		return NULL;
	nic->port = *port;
	nic->address = rs_addr_format_host(&port->addr);
	snprintf(nic->vendor_id, sizeof(nic->vendor_id), "0x%04x",
		 port->vendor_id);
	snprintf(nic->device_id, sizeof(nic->device_id), "0x%04x",
		 port->part_id);
	snprintf(nic->revision, sizeof(nic->revision), "%u", port->revision);

	nic->device =
		(struct fi_device_attr){ .name = nic->port.device,
					 .device_id = nic->device_id,
					 .device_version = nic->revision,
					 .vendor_id = nic->vendor_id,
					 .driver = nic->port.locality.driver,
					 .firmware = nic->port.firmware };
	nic->link = (struct fi_link_attr){
		.address = nic->address.text,
		.mtu = port->mtu,
		.speed = port->bits_per_second,
		.state = FI_LINK_UP,
		.network_type = network_type(port),
	};
	nic->fid = (struct fid_nic){ .fid = { FI_CLASS_NIC, NULL, &nic_ops },
				     .device_attr = &nic->device,
				     .bus_attr = &nic->port.locality.bus,
				     .link_attr = &nic->link };
	return &nic->fid;
}
