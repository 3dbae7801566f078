<?xml version="1.0" encoding="UTF-8"?>
<root versionMajor="1" versionMinor="6">
  <kernel name="{{ kernel }}" vlnv="trigforge:kernels:{{ kernel }}:1.0" language="ip_c" hwControlProtocol="ap_ctrl_hs"
          interrupt="true" attributes="" workGroupSize="1" preferredWorkGroupSizeMultiple="0">
    <ports>
      <port name="{{ shell.CONTROL_PORT }}" mode="slave" portType="addressable" dataWidth="32" base="0x0" range="0x1000"/>
{% for port, stride in plan.masters.items() %}
      <port name="{{ port }}" mode="master" portType="addressable" dataWidth="{{ 8 * stride }}" base="0x0" range="0xFFFFFFFFFFFFFFFF"/>
{% endfor %}
    </ports>
    <args>
{% for argument in plan.arguments.values() %}
{% set buffer = argument.buffer %}
      <arg id="{{ loop.index0 }}" name="{{ argument.name }}" type="{{ "void*" if buffer else "unsigned int" }}" addressQualifier="{{ 1 if buffer else 0 }}" port="{{ buffer.port if buffer else shell.CONTROL_PORT }}"
           offset="{{ "0x%03X" % argument.offset }}" size="0x{{ argument.size }}" hostOffset="0x0" hostSize="0x{{ argument.size }}"/>
{% endfor %}
    </args>
  </kernel>
</root>
