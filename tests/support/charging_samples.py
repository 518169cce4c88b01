"""Synthetic EUROCONTROL `.are` outlines and `.ur` unit rates."""

ARE_TEXT = (
    "5 0 0 1 0 660 0 0 0 0 0 0 0 0 BIG\n2940 -60\n2940 180\n3060 180\n3060 -60\n2940 -60\n"
    "4 0 0 0 0 0 0 0 0 0 0 0 0 0 SMALL\n2970.0 0\n2970 60\n3030 60\n3030 0\n"
)
UR_TEXT = "XA\t2026/02/01\t2026/02/28\t6374\t\t\tSome Land\nXB\t2026/02/01\t2026/02/28\t791\t0.85\t  GBP\tOther\n"
