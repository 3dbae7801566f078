// A RAM with one write port, one registered read port and no initial contents.
//
// Vendor RAMs disagree on what a read of the address being written returns, so here it returns junk in simulation:
// a circuit that needs the new word forwards it itself. read_data holds while read_enable is low.
module trigforge_ram #(
    parameter WIDTH = 8,
    parameter DEPTH = 2,
    parameter ADDRESS_BITS = 1,
    /* verilator lint_off UNUSEDPARAM */  // only an attribute reads it
    parameter STYLE = "auto"
) (
    input  wire                    clk,
    input  wire                    write_enable,
    input  wire [ADDRESS_BITS-1:0] write_address,
    input  wire [       WIDTH-1:0] write_data,
    input  wire                    read_enable,
    input  wire [ADDRESS_BITS-1:0] read_address,
    output reg  [       WIDTH-1:0] read_data
);
    (* no_rw_check, ram_style = STYLE *) reg [WIDTH-1:0] stored_words[0:DEPTH-1];

    always @(posedge clk) begin
        if (write_enable) stored_words[write_address] <= write_data;
        if (read_enable) read_data <= stored_words[read_address];
`ifndef SYNTHESIS
        if (read_enable && write_enable && read_address == write_address) read_data <= {WIDTH{1'bx}};
`endif
    end
endmodule
