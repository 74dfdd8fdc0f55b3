"""Stands in for ib_write_bw: the two ends meet over loopback, and the client prints a table.

FAKE_RESULTS is JSON: for a device, the Gb/s to print, or the name of a fault. Calls are added to FAKE_CALLS.
"""

import json
import os
import signal
import socket
import sys

if "--help" in sys.argv:
    print("Usage:", os.environ.get("FAKE_HELP", ""))
    sys.exit(1)
options = dict(word[2:].partition("=")[::2] for word in sys.argv[1:] if word.startswith("--"))
server = next((word for word in sys.argv[1:] if not word.startswith("--")), None)
with open(os.environ["FAKE_CALLS"], "a") as calls:  # noqa: PTH123
    calls.write(json.dumps({"pid": os.getpid(), "server": server, "arguments": sys.argv[1:], **options}) + "\n")
result = json.loads(os.environ.get("FAKE_RESULTS", "{}")).get(options["ib-dev"], 388.4)

if not server:
    if result == "no memory":
        sys.exit("Couldn't allocate MR\n Couldn't create IB resources")
    with socket.create_server(("127.0.0.1", int(options["port"]))) as listener:
        listener.accept()[0].recv(1)
    sys.exit()

with socket.create_connection(("127.0.0.1", int(options["port"]))):
    if result == "hang":
        signal.pause()
    print(f"""{"-" * 87}
                    RDMA_Write BW Test
 Dual-port       : OFF\t\tDevice         : {options["ib-dev"]}
 Number of qps   : 4\t\tTransport type : IB
{"-" * 87}
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 1048576    138900           0.00               {388.4 if result == "breaks" else result:.2f} \t\t   0.046300""")
    if result == "breaks":
        sys.exit(" Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81")
