// Every row, on every kind of value, and constants that are easy to get wrong.
// RUN: grep -v -e '^ *//' -e '^$' %s > %t
// RUN: stepwell-opt %s | diff %t -
// RUN: stepwell-opt %s --print-op-generic --print-debuginfo | stepwell-opt | diff %t -

builtin.module {
  func.func @rows(%x: f32, %n: i32, %z: complex<f32>) {
    %neg = alu.neg %x : f32
    %abs = alu.abs %x : f32
    %sign = alu.sign %x : f32
    %floor = alu.floor %x : f32
    %ceil = alu.ceil %x : f32
    %trunc = alu.trunc %x : f32
    %round = alu.round %x : f32
    %add = alu.add %x, %x : f32
    %sub = alu.sub %x, %x : f32
    %mul = alu.mul %x, %x : f32
    %div = alu.div %x, %x : f32
    %rem = alu.rem %x, %x : f32
    %fma = alu.fma %x, %x, %x : f32
    %max = alu.max %x, %x : f32
    %min = alu.min %x, %x : f32
    %sqrt = alu.sqrt %x : f32
    %rsqrt = alu.rsqrt %x : f32
    %exp = alu.exp %x : f32
    %exp2 = alu.exp2 %x : f32
    %expm1 = alu.expm1 %x : f32
    %log = alu.log %x : f32
    %log1p = alu.log1p %x : f32
    %pow = alu.pow %x, %x : f32
    %sin = alu.sin %x : f32
    %cos = alu.cos %x : f32
    %tan = alu.tan %x : f32
    %atan2 = alu.atan2 %x, %x : f32
    %tanh = alu.tanh %x : f32
    %logistic = alu.logistic %x : f32
    %erf = alu.erf %x : f32
    %erfc = alu.erfc %x : f32
    %not = alu.not %n : i32
    %and = alu.and %n, %n : i32
    %or = alu.or %n, %n : i32
    %xor = alu.xor %n, %n : i32
    %shl = alu.shl %n, %n : i32
    %shr = alu.shr %n, %n : i32
    %popcount = alu.popcount %n : i32
    %clz = alu.clz %n : i32
    %eq = alu.eq %x, %x : i1
    %ne = alu.ne %x, %x : i1
    %lt = alu.lt %x, %x : i1
    %le = alu.le %x, %x : i1
    %real = alu.real %z : f32
    %imag = alu.imag %z : f32
    %conj = alu.conj %z : complex<f32>
    %select = alu.select %eq, %x, %x : f32
    %complex = alu.complex %x, %x : complex<f32>
    %convert = alu.convert %x : ui8
    %bitcast = alu.bitcast %x : ui32
    func.return
  }

  func.func @kinds(%s: f32, %t: tensor<2x0xf32>, %v: vector<4xf32>, %row: !kernel.tile<1x8xf32>, %column: !kernel.tile<4x1xf32>) {
    %0 = alu.add %t, %t : tensor<2x0xf32>
    %1 = alu.lt %v, %v : vector<4xi1>
    %2 = alu.fma %row, %column, %s : !kernel.tile<4x8xf32>
    func.return
  }

  func.func @constants() {
    %infinity = alu.constant inf : tensor<f32>
    %below = alu.constant -inf : tensor<3xbf16>
    %nan = alu.constant nan : f16
    %signed_nan = alu.constant -nan : f32
    %signed_zero = alu.constant -0.0 : vector<4xf32>
    %denormal = alu.constant 1.0e-45 : f32
    %largest = alu.constant 3.4028235e+38 : f32
    %power = alu.constant 1.0e+300 : f64
    %double = alu.constant 0.30000000000000004 : f64
    %true = alu.constant true : !kernel.tile<2x1xi1>
    %least = alu.constant -9223372036854775808 : i64
    %most = alu.constant 18446744073709551615 : ui64
    %complex = alu.constant (-0.0, inf) : tensor<complex<f64>>
    func.return
  }
}
