"""Airline designators. Schedules use IATA codes, whereas callsigns and advisories use ICAO codes."""

# The airlines that FAA advisories name, their regional partners, and the largest in Europe.
_DESIGNATOR_PAIRS = """
    AA:AAL AC:ACA AS:ASA B6:JBU DL:DAL F9:FFT G4:AAY HA:HAL MX:MXY NK:NKS SY:SCX UA:UAL WN:SWA WS:WJA 5X:UPS FX:FDX
    9E:EDV C5:UCA G7:GJS MQ:ENY OH:JIA OO:SKW PT:PDT QK:JZA QX:QXE YV:ASH YX:RPA ZW:AWI
    A3:AEE AF:AFR AY:FIN AZ:ITY BA:BAW DY:NOZ EI:EIN EW:EWG FR:RYR HV:TRA IB:IBE KL:KLM LH:DLH LO:LOT LS:EXS LX:SWR
    OS:AUA PC:PGT SK:SAS SN:BEL TK:THY TO:TVF TP:TAP U2:EZY UX:AEA VY:VLG W6:WZZ
"""
ICAO_AIRLINE_BY_IATA = {pair[:2]: pair[3:] for pair in _DESIGNATOR_PAIRS.split()}
