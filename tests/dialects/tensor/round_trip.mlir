// Every op of the dialect.
// RUN: grep -v -e '^ *//' -e '^$' %s > %t
// RUN: stepwell-opt %s | diff %t -
// RUN: stepwell-opt %s --print-op-generic --print-debuginfo | stepwell-opt | diff %t -

builtin.module {
  func.func @movement(%x: tensor<4x6xf32>, %fill: tensor<f32>, %starts: tensor<5xi32>) {
    // Minus infinity, NaN and minus zero.
    %0 = tensor.dense data="0x000080FF0000C07F00000080" : tensor<3xf32>
    %1 = tensor.dense data="0x" : tensor<0xf32>
    %2 = tensor.empty : tensor<2xi1>
    %3 = tensor.iota axis=1 : tensor<2x3xi32>
    %4 = tensor.broadcast %x axes=[0, 2] : tensor<4x3x6xf32>
    %5 = tensor.reshape %x : tensor<24xf32>
    %6 = tensor.transpose %x perm=[1, 0] : tensor<6x4xf32>
    %7 = tensor.slice %x start=[1, 0] stop=[4, 6] step=[1, 4] : tensor<3x2xf32>
    %8 = tensor.reverse %x axes=[1] : tensor<4x6xf32>
    %9 = tensor.windows %x sizes=[2, 2] strides=[2, 1] dilations=[1, 2] : tensor<2x4x2x2xf32>
    %10 = tensor.pad %x, %fill low=[-1, 0] high=[2, 0] interior=[0, 1] : tensor<5x11xf32>
    %11 = tensor.concatenate %x, %x axis=0 : tensor<8x6xf32>
    %12 = tensor.gather %x, %starts axes=[0] sizes=[1, 6] : tensor<5x1x6xf32>
    func.return
  }

  func.func @compute(%x: tensor<2x3x4xbf16>, %keys: tensor<2x3x4xi32>, %updates: tensor<1x3x4xbf16>, %start: tensor<i32>) {
    %0 = tensor.reduce %x kind=max axes=[0, 2] : tensor<3xbf16>
    %1 = tensor.cumulative %x kind=add axis=1 reverse=true : tensor<2x3x4xbf16>
    %2, %3 = tensor.sort %keys, %x axis=2 keys=1 : tensor<2x3x4xi32>, tensor<2x3x4xbf16>
    %4 = tensor.dot_general %x, %x lhs_batch=[0] rhs_batch=[0] lhs_contract=[2] rhs_contract=[2] : tensor<2x3x3xf32>
    %5 = tensor.scatter %x, %updates, %start axes=[0] kind=set unique=true : tensor<2x3x4xbf16>
    func.return
  }

  func.func @convolution(%x: tensor<8x2x3x10xf32>, %filters: tensor<2x5x3x3xf32>) {
    %0 = tensor.conv %x, %filters strides=[2] low=[1] high=[1] input_dilations=[1] dilations=[1] precision=tf32 : tensor<8x2x5x5xf32>
    func.return
  }

  func.func @control(%x: tensor<2xf32>, %xs: tensor<5x2xf32>, %flag: tensor<i1>, %which: tensor<i32>) {
    %last, %all = tensor.scan %x, %xs length=5 consts=0 carries=1 reverse=true : tensor<2xf32>, tensor<5x2xf32> {
    ^bb0(%carry: tensor<2xf32>, %item: tensor<2xf32>):
      tensor.yield %item, %carry
    }
    %done = tensor.while %flag consts=0 : tensor<i1> {
    ^bb0(%a: tensor<i1>):
      tensor.yield %a
    } {
    ^bb0(%b: tensor<i1>):
      tensor.yield %b
    }
    %chosen = tensor.cond %which, %x : tensor<2xf32> {
    ^bb0(%a: tensor<2xf32>):
      tensor.yield %a
    } {
    ^bb0(%b: tensor<2xf32>):
      tensor.yield %b
    }
    %final = tensor.for %which count=3 consts=0 : tensor<i32> {
    ^bb0(%step: i32, %a: tensor<i32>):
      %counter = tensor.counter %step : tensor<i32>
      tensor.yield %counter
    }
    tensor.callback callee="print <0>"
    %answer = tensor.callback %x callee=ask : tensor<i32>
    func.return
  }

  func.func @derivatives(%x: tensor<f32>) {
    %stopped = tensor.stop_gradient %x : tensor<f32>
    %renamed = tensor.opaque %x : tensor<f32>
    %saved = tensor.checkpoint %x : tensor<f32> {
    ^bb0(%a: tensor<f32>):
      tensor.yield %a
    }
    %jvp = tensor.custom_jvp %x : tensor<f32> {
    ^bb0(%a: tensor<f32>):
      tensor.yield %a
    } {
    ^bb0(%b: tensor<f32>, %tangent: tensor<f32>):
      tensor.yield %b, %tangent
    }
    %vjp = tensor.custom_vjp %x : tensor<f32> {
    ^bb0(%a: tensor<f32>):
      tensor.yield %a
    } {
    ^bb0(%b: tensor<f32>):
      tensor.yield %b
    } {
    ^bb0(%cotangent: tensor<f32>):
      tensor.yield %cotangent
    }
    %linear = tensor.custom_linear %x, %x consts=1 : tensor<f32> {
    ^bb0(%residual: tensor<f32>, %cotangent: tensor<f32>):
      tensor.yield %cotangent
    }
    func.return
  }
}
