ommat_module(reports USES base journal media policy resize)
ommat_embed(reports kReportHtml=page/page.html kReportCss=page/page.css kReportJs=page/page.js)
